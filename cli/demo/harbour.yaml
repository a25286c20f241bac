apiVersion: toolquay.dev/v1alpha1
kind: McpProfile
metadata: {name: harbour}
spec:
  instructions: A small harbour with eight berths. Its ships live in memory only.
  auth: {none: {}}
  backends:
    - name: harbour
      endpoint: http://127.0.0.1 # The demo puts in the port of its own API.
      include: [{}]
      openapi:
        inline: |
          openapi: 3.1.0
          info: {title: Harbour, version: "1"}
          paths:
            /ships:
              get:
                operationId: list_ships
                summary: List the ships in the harbour, and the free berths
                parameters:
                  - name: cargo
                    in: query
                    description: Only ships that carry this
                    schema: {$ref: "#/components/schemas/Cargo"}
                responses: {"200": {description: The ships}}
              post:
                operationId: dock_ship
                summary: Give an arriving ship the first free berth
                requestBody:
                  required: true
                  content:
                    application/json:
                      schema:
                        type: object
                        required: [name, cargo]
                        properties:
                          name: {type: string, minLength: 1, maxLength: 80}
                          cargo: {$ref: "#/components/schemas/Cargo"}
                responses: {"201": {description: The ship at its berth}}
            /berths/{berth}/ship:
              parameters:
                - name: berth
                  in: path
                  required: true
                  schema: {type: integer, minimum: 1, maximum: 8}
              get:
                operationId: get_ship
                summary: Show the ship at a berth
                responses: {"200": {description: The ship}}
              delete:
                operationId: depart_ship
                summary: Let the ship at a berth depart
                responses: {"200": {description: The ship that left}}
          components:
            schemas:
              Cargo: {type: string, enum: [containers, fish, grain, timber]}
