# Programs and pages for the browser agent's tests. Sourced by .ci/run.

# RabbitMQ, which the tests start on loopback.
# The distribution's packages are unpacked, not installed: installing would start a broker on every interface.
# The distribution's release pins their versions (RabbitMQ 3.10.8 on Debian 12).
export RABBITMQ_ROOT=$CI_TOOLS/rabbitmq
if [ ! -e "$RABBITMQ_ROOT/ready" ]; then
  (
    rm -rf "$RABBITMQ_ROOT"
    mkdir -p "$RABBITMQ_ROOT/packages"
    cd "$RABBITMQ_ROOT/packages"
    if [ "$(id -u)" = 0 ]; then apt-get update -qq; else sudo apt-get update -qq; fi
    erlang=$(apt-cache depends --important rabbitmq-server | sed -n 's/.*Depends: \(erlang-[a-z-]*\)$/\1/p')
    # shellcheck disable=SC2086
    apt-get download -qq -o APT::Sandbox::User="$(id -un)" rabbitmq-server erlang-asn1 $erlang
    for package in *.deb; do dpkg-deb --extract "$package" ..; done
    # Erlang's start script names the folder that it was built for.
    sed -i "s|/usr/lib/erlang|$RABBITMQ_ROOT&|" ../usr/lib/erlang/bin/erl
    rm -r ../packages
    touch "$RABBITMQ_ROOT/ready"
  )
fi

# The MiniWoB++ pages (MIT), which ten scripted tasks are run on. Only the package's HTML is used.
export MINIWOB_HTML=$CI_TOOLS/miniwob/miniwob/html
[ -d "$MINIWOB_HTML" ] || uv pip install --quiet --no-deps --target "$CI_TOOLS/miniwob" miniwob==1.1.0

# Two forms that are built with the real Ant Design and MUI.
export BROWSER_WIDGETS=$CI_TOOLS/widgets
apt_install npm nodejs npm
[ -e "$BROWSER_WIDGETS/mui.js" ] ||
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$BROWSER_WIDGETS" esbuild@0.28.2 \
    react@19.3.1 react-dom@19.3.1 antd@6.7.5 @mui/material@9.6.0 @emotion/react@11.14.0 @emotion/styled@11.14.1
NODE_PATH=$BROWSER_WIDGETS/node_modules "$BROWSER_WIDGETS/node_modules/.bin/esbuild" \
  tests/browser_agent/widgets/*.jsx --bundle --minify --log-level=error --outdir="$BROWSER_WIDGETS"
