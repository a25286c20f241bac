{% if let Some(credential) = credential -%}
{% for line in credential.instructions(name) -%}
# {{ line }}
{% endfor -%}
apiVersion: toolquay.dev/v1alpha1
kind: BackendAuth
metadata:
  name: {{ self::quoted(name) }}
spec:
  # The credential goes to no other origin, and serves no other profile.
  allowedOrigins: [{{ self::quoted(args.endpoint.origin()) }}]
  allowedProfiles: [{{ self::quoted(name) }}]
  {{ credential.field(name) }}
---
{% endif -%}
apiVersion: toolquay.dev/v1alpha1
kind: McpProfile
metadata:
  name: {{ self::quoted(name) }}
spec:
  # What the server is for. Clients pass this to the model.
  instructions: {{ self::quoted(instructions) }}

  backends:
    - name: {{ self::quoted(name) }}
      endpoint: {{ self::quoted(args.endpoint) }}
      {%- if credential.is_some() %}
      authRef: {name: {{ self::quoted(name) }}}
      {%- endif %}
      openapi:
        {%- if let Some(copy) = copy %}
        configMapKeyRef: {name: {{ copy.name }}, key: {{ copy.key }}}
        {%- if let Some(url) = url %}
        # To be told when the backend's document gives other tools than this copy:
        # url: {{ self::quoted(url) }}
        # digest: {{ digest }}
        {%- endif %}
        {%- else if let Some(url) = url %}
        # Too large for `kubectl apply`, so the operator downloads it. A private address must be
        # among the chart's bounds.documentAddresses.
        url: {{ self::quoted(url) }}
        # To keep serving these tools until a change is reviewed:
        # digest: {{ digest }}
        {%- endif %}
      # Entries add up, and may have tags, methods and a pathPattern. `{}` is every operation.
      include:
        {%- for tag in args.tags %}
        - {tags: [{{ self::quoted(tag) }}]{% if !args.allow_writes %}, methods: [GET]{% endif %}}
        {%- else %}
        - {{ "{" }}{% if !args.allow_writes %}methods: [GET]{% endif %}}
        {%- endfor %}

  catalog:
    {%- if searches %}
    # A list of these tools would crowd the model's context, so it searches for them.
    mode: Search
    {%- else %}
    # With Search, the model gets a few tools that find the others.
    mode: List
    {%- endif %}
  replies:
    # A larger reply is cut at a record boundary. This is about 25,000 tokens.
    maxBytes: 100000

  # Whoever reaches the server may use its tools, so it listens on loopback, or within the
  # cluster. Before you expose it, choose oauth for people or jwt for machines.
  auth:
    none: {}
