version: v2
lint:
  use: [STANDARD, COMMENTS]
  ignore_only: # A stream that repeats a unary call has that call's messages.
    RPC_REQUEST_RESPONSE_UNIQUE: &repeating
      - evalfleet/v1/evaluation_service.proto
      - evalfleet/v1/report_service.proto
    RPC_REQUEST_STANDARD_NAME: *repeating
    RPC_RESPONSE_STANDARD_NAME: *repeating
