# Real services for tests/api_agent, none of them ours: pygeoapi (OpenAPI 3), Kinto (Swagger 2) and
# json-graphql-server (GraphQL). GitHub's schemas come too, as large ones. Sourced by .ci/run.
export API_SERVICES=$CI_TOOLS/api

api_python_service() { # NAME VERSION: in an environment of its own, as their dependencies clash with ours
  [ -e "$API_SERVICES/$1/installed-$2" ] && return
  uv venv --quiet --clear --no-project --python "$(uv python find)" "$API_SERVICES/$1"
  uv pip install --quiet --python "$API_SERVICES/$1/bin/python" "$1==$2"
  touch "$API_SERVICES/$1/installed-$2"
}

api_node_packages() {
  local marker="$API_SERVICES/node/installed-$(echo "$@" | cksum | cut -d' ' -f1)"
  [ -e "$marker" ] && return
  mkdir -p "$API_SERVICES/node"
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$API_SERVICES/node" "$@"
  touch "$marker"
}

apt_install npm nodejs npm
api_python_service pygeoapi 0.21.0
api_python_service kinto 26.5.0
api_node_packages json-graphql-server@3.3.2 @octokit/openapi@24.0.0 @octokit/graphql-schema@16.0.0
