# An ExecAgent in ADK's agent config. Like Python, such a file runs commands: trust it as code.
#
#   adk-exec launch examples/summarizer.yaml --input README.md
agent_class: adk_exec.ExecAgent
name: Summarizer
description: Summarizes a file
backend: claude
allow: read-only
timeout: 5m
prompt: Summarize the file that the input names.
output_schema:
  type: object
  properties:
    summary: { type: string }
  required: [summary]
