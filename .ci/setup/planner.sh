# Two real MCP servers from npm, for tests/planner_agent. Sourced by .ci/run.
apt_install npm nodejs npm
planner_servers=2026.8.31
export MCP_SERVERS_BIN=$CI_TOOLS/mcp-servers-$planner_servers/node_modules/.bin
if [ ! -x "$MCP_SERVERS_BIN/mcp-server-filesystem" ] || [ ! -x "$MCP_SERVERS_BIN/mcp-server-everything" ]; then
  mkdir -p "$CI_TOOLS/mcp-servers-$planner_servers"
  npm install --loglevel=error --no-audit --no-fund --ignore-scripts --prefix "$CI_TOOLS/mcp-servers-$planner_servers" \
    "@modelcontextprotocol/server-filesystem@$planner_servers" \
    "@modelcontextprotocol/server-everything@$planner_servers"
fi
