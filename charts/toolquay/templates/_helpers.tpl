{{/* Starts the name of every object. */}}
{{- define "toolquay.name" -}}
{{- ternary .Release.Name (printf "%s-toolquay" .Release.Name) (contains "toolquay" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "toolquay.operator" -}}
{{ include "toolquay.name" . }}-operator
{{- end }}

{{/* Takes the root context and the name of a component. */}}
{{- define "toolquay.selector" -}}
app.kubernetes.io/name: toolquay-{{ index . 1 }}
app.kubernetes.io/instance: {{ (index . 0).Release.Name | quote }}
{{- end }}

{{- define "toolquay.labels" -}}
{{ include "toolquay.selector" . }}
app.kubernetes.io/version: {{ (index . 0).Chart.AppVersion | quote }}
app.kubernetes.io/part-of: toolquay
{{- end }}

{{/* Takes the root context and an image's values. A tag of digits may arrive as a number. */}}
{{- define "toolquay.image" -}}
{{- $image := index . 1 -}}
{{- $tag := $image.tag | default (index . 0).Chart.AppVersion -}}
{{ $image.repository }}:{{ kindIs "string" $tag | ternary $tag (int64 $tag) }}
{{- end }}

{{- define "toolquay.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* The proxy, if there is one: the source of a variable with its URL, and the hosts that are exempt. */}}
{{- define "toolquay.proxy" -}}
{{- $proxy := .Values.proxy | default dict -}}
{{- if and $proxy.url $proxy.urlSecret }}{{ fail "set proxy.url or proxy.urlSecret, not both" }}{{ end -}}
{{- if contains "@" ($proxy.url | default "") }}{{ fail "whoever can list pods would see the password in proxy.url; use proxy.urlSecret" }}{{ end -}}
{{- if or $proxy.url $proxy.urlSecret -}}
{{- $fromSecret := dict "valueFrom" (dict "secretKeyRef" (dict "name" $proxy.urlSecret "key" "url")) -}}
url: {{ empty $proxy.url | ternary $fromSecret (dict "value" $proxy.url) | toJson }}
exempt: {{ concat (list "localhost" "127.0.0.1" "::1" ".svc" (print "." .Values.clusterDomain)) ($proxy.noProxy | default list) | toJson }}
{{- end -}}
{{- end }}

{{/* Refuses each variable of gateway.env that would have no effect in a pod. */}}
{{- define "toolquay.checkEnv" -}}
{{- $honored := list "AXMP_MCP_ALLOWED_ORIGINS" "AXMP_MCP_LOG_FORMAT" "AXMP_MCP_LOG_LEVEL" "AXMP_MCP_MAX_REQUEST_BYTES" -}}
{{- $honored = concat $honored (list "AXMP_MCP_MEMORY_LIMIT" "AXMP_MCP_SERVER_NAME" "AXMP_MCP_TRANSPORT_TYPE") -}}
{{- $honored = concat $honored (list "AXMP_MCP_USE_AUTHORIZATION" "AXMP_OAUTH_ALLOWED_CLIENT_ADDRESSES") -}}
{{- if not (or .Values.extraCa.pem .Values.extraCa.configMap.name) }}{{ $honored = append $honored "AXMP_MCP_EXTRA_CA_FILE" }}{{ end -}}
{{- $behindProxy := include "toolquay.proxy" . -}}
{{- $ignored := list -}}
{{- range $name, $_ := .Values.gateway.env -}}
{{- if and (hasPrefix "AXMP_" (upper $name)) (not (has $name $honored)) }}{{ $ignored = append $ignored $name }}{{ end -}}
{{- if and $behindProxy (regexMatch "^(?i)(https?|all|no)_proxy$" $name) -}}
{{- fail (printf "gateway.env.%s: the value proxy is set too, and must hold all proxy settings" $name) -}}
{{- end -}}
{{- end -}}
{{- with $ignored -}}
{{- $advice := "Sign-in and Redis belong in each McpProfile, and the operator sets addresses, ports and files from the chart's other values" -}}
{{- fail (printf "gateway.env: gateway pods would ignore %s. %s. Of the AXMP_ variables, these may be set: %s" (join ", " .) $advice (join ", " $honored)) -}}
{{- end -}}
{{- end }}

{{/* Refuses a host that ends in `*`. Anyone with a domain can make a name that begins like it. */}}
{{- define "toolquay.checkHosts" -}}
{{- $bounds := .Values.bounds | default dict -}}
{{- $problem := "bounds.%s: %s would also match hosts under anyone's domain. Write out the end of the name" -}}
{{- range $bound := list "endpoints" "documentAddresses" -}}
{{- range index $bounds $bound -}}
{{- if regexMatch `[^*]\*+$` . }}{{ fail (print (printf $problem $bound .) ", or use a CIDR range") }}{{ end -}}
{{- end -}}
{{- end -}}
{{- range $bounds.issuers -}}
{{- if and (kindIs "string" .) (regexMatch `^[^/]*//[^/:]*[^/:*]\*+([/:]|$)` .) }}{{ fail (printf $problem "issuers" .) }}{{ end -}}
{{- end -}}
{{- end }}

{{/* What the operator reads at start-up. */}}
{{- define "toolquay.settings" -}}
{{- include "toolquay.checkEnv" . -}}
{{- include "toolquay.checkHosts" . -}}
{{- $gateway := omit .Values.gateway "image" -}}
{{- $_ := set $gateway "image" (include "toolquay.image" (list . .Values.gateway.image)) -}}
{{- $_ = set $gateway "imagePullPolicy" .Values.gateway.image.pullPolicy -}}
{{- $_ = set $gateway "resources" (.Values.gateway.resources | default dict) -}}
{{- with include "toolquay.proxy" . }}{{ $_ = set $gateway "proxy" (fromYaml .) }}{{ end -}}
{{- $settings := pick .Values "watchNamespaces" "clusterDomain" "concurrentUpgrades" "bounds" -}}
{{- $_ = set $settings "gateway" $gateway -}}
{{- $_ = set $settings "namespace" .Release.Namespace -}}
{{- $_ = set $settings "name" (include "toolquay.operator" .) -}}
{{- if or .Values.extraCa.pem .Values.extraCa.configMap.name -}}
{{- $_ = set $settings "extraCaFile" "/etc/toolquay/extra-ca.crt" -}}
{{- end -}}
{{ toYaml $settings }}
{{- end }}
