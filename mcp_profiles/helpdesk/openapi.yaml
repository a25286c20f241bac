openapi: 3.1.0
info: {title: Helpdesk, version: "2"}
servers: [{url: "https://helpdesk.example.com/v2"}]
security: [{key: []}]
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Key}
paths:
  /tickets:
    post:
      operationId: openTicket
      summary: Open a ticket
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [subject]
              properties:
                subject: {type: string, maxLength: 200}
                priority: {type: string, enum: [low, normal, urgent]}
      responses: {"201": {description: The new ticket}}
  /tickets/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: integer}}
    get:
      operationId: getTicket
      summary: Get a ticket
      parameters:
        - {name: format, in: query, schema: {type: string, enum: [brief, full]}}
      responses:
        "200":
          description: The ticket
          content:
            "*/*":
              schema:
                type: object
                properties:
                  subject: {type: string}
                  comments:
                    type: array
                    items:
                      type: object
                      properties: {body: {type: string}, author_ip: {type: string}}
    delete:
      operationId: deleteTicket
      summary: Delete a ticket
      responses: {"204": {description: Deleted}}
  /articles:
    get:
      operationId: searchArticles
      summary: Search the knowledge base
      tags: [articles]
      parameters:
        - {name: q, in: query, required: true, schema: {type: string}}
      responses: {"200": {description: The articles that match}}
  /internal/queues:
    get:
      operationId: listQueues
      summary: List the internal queues
      responses: {"200": {description: The queues}}
