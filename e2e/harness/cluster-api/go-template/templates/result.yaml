result: {{ tpl .Values.template .Values.variables | toJson }}
