# Installs a third-party Telegram emulator for tests/yaml_agent. .ci/run sources this file.
export TELEGRAM_EMULATOR=$CI_TOOLS/yaml/node_modules/telegram-test-api

apt_install npm nodejs npm
if [ ! -e "$CI_TOOLS/yaml/installed-4.2.1" ]; then
  mkdir -p "$CI_TOOLS/yaml"
  npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$CI_TOOLS/yaml" telegram-test-api@4.2.1
  touch "$CI_TOOLS/yaml/installed-4.2.1"
fi
