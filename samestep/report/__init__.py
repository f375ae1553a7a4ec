"""`samestep report`: runs become sheets, sheets become one document, and templates render it twice."""
