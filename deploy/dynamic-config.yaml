# Temporal's dynamic configuration: https://docs.temporal.io/references/dynamic-configuration

# The PostgreSQL schema holds ids of 255 characters, fewer than the server's default allows.
limit.maxIDLength:
  - value: 255

frontend.enableServerVersionCheck:
  - value: false
