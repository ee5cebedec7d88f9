from functions.errors import ToolError as ToolError
from functions.errors import errors_as_text as errors_as_text
