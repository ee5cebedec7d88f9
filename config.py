"""The constants that you may want to change. Flags and settings override the first five."""

MODEL = "gemini-3.5-flash-lite"
WORKING_DIR = "./calculator"  # relative to main.py
MAX_ITERS = 20  # model turns for one command
TIMEOUT = 30  # seconds for one script
CHECK_TIMEOUT = 600  # seconds for the tests of --check, unless --timeout is given

MAX_CHARS = 10000  # one page of a file, and each output stream of a script
MAX_ENTRIES = 500  # lines in a folder's listing
MAX_MATCHES = 100  # lines in a search's result
MAX_FILE_BYTES = 10_000_000  # a file that is written or searched
MAX_UNDO_BYTES = 5_000_000_000  # a file that is kept for --undo
MAX_MEMORY_BYTES = 4_000_000_000  # each process of a script
MAX_FILE_LIST_CHARS = 1200  # the list of the project's files in the system prompt
MAX_AGENTS_MD_BYTES = 64_000  # a project's AGENTS.md
MAX_ATTACHED_BYTES = 500_000  # all --attach files together

# The model is never shown these files, nor any file that holds a private key. Letter case does not count.
SECRET_FILES = [
    ".env", ".env.*", "*.env", ".envrc", ".flaskenv", ".dev.vars", ".git/config", ".git-credentials",
    ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".htpasswd", ".aws/credentials",
    ".docker/config.json", ".kube/config", "*.p12", "*.pfx", "*.jks", "*.tfstate", "*.tfstate.backup",
    "credentials.json", "client_secret*.json", "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml",
    ".env-*", ".env_*", ".env~", "env.local", ".secrets", ".secrets.toml", "token.json", "kaggle.json",
    "terraform.tfvars", "master.key", "*accessKeys.csv",
]  # fmt: skip
EXAMPLE_MARKS = ["example", "sample", "template", "dist"]  # so .env.example and sample.env are not secret
