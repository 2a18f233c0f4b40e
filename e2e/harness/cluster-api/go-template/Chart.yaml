apiVersion: v2
name: go-template
description: Evaluates one Go template with the given variables
version: 1.0.0
