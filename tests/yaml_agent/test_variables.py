"""Variables such as ${HOME} are filled in, refused or reported. None is taken literally in silence."""

import pytest
from yaml_agent.yaml_support import BOT_TOKEN

from extensions.yaml_agent.agent.access import home_folder
from extensions.yaml_agent.agent.loading import load
from runtime.settings import Settings

from helpers import put


def test_variables_are_filled_in_folders_hosts_chats_and_models(project):
    worker = project.agent(name="worker")
    project.set(BASE=project.root, SITE="A.test", CHAT=-7, SIZE="9b")
    folder = project.agent("""
        access:
          read: $BASE/agents/worker
          workdir: ${BASE}/${UNSET_NAME:-out}/$$5
          hosts: ["${SITE}"]
          chats: ${CHAT}
        workflow: {agents: [{name: w, agent_dir: $BASE/agents/worker}]}
        deployment: {model: "qwen:${SIZE}", base_url: "http://${SITE}/v1"}
    """)
    agent = load(folder, Settings.load())
    assert list(agent.folders.named.values()) == [project.root / "out/$5", worker]
    assert (agent.spec.access.hosts, agent.spec.access.chats) == (["a.test"], [-7])
    assert (agent.spec.deployment.model, agent.spec.deployment.base_url) == ("qwen:9b", "http://A.test/v1")
    assert [found.folder for found in agent.workers.values()] == [worker] and not agent.notices


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ("${UNSET_NAME}/out", "UNSET_NAME is not set"),
        ("$UNSET_NAME", "UNSET_NAME is not set"),
        ("${env.HOME}/out", "cannot be filled in"),
        ("${HOME/out", "cannot be filled in"),
        ("$(pwd)/out", "cannot be filled in"),
        ("{{ home }}/out", "cannot be filled in"),
        ("%USERPROFILE%/out", "cannot be filled in"),
        ("${TELEGRAM_BOT_TOKEN}", "looks like a secret"),
    ],
)
def test_a_variable_that_cannot_be_filled_is_an_error_and_makes_no_folder(project, written, advice):
    project.set(TELEGRAM_BOT_TOKEN=BOT_TOKEN)
    folder = project.agent(f"access:\n  workdir: '{written}'")
    ran = project.command("run", "--agent-dir", folder, "--input", "Hi")
    assert ran.code == 1 and "agent.yaml:2: access.workdir" in ran.err and advice in ran.err
    assert [path.name for path in folder.iterdir()] == ["agent.yaml"]


def test_a_variable_in_text_for_the_model_stays_and_gets_a_notice(project):
    folder = project.agent("description: It costs $5.\npersona: Greet ${USER}.")
    put(folder, "eval_dataset.yaml", "cases:\n  - input: Hello {{ name }}")
    ran = project.command("validate", "--root", project.root)
    in_agent, in_dataset = ran.err.splitlines()
    assert "agent.yaml:2: ${USER} stays" in in_agent and "eval_dataset.yaml:2: {{ name }} stays" in in_dataset
    assert load(folder, Settings.load()).spec.persona.role == "Greet ${USER}."


def test_a_folder_setting_from_an_env_file_is_filled_too(tmp_path):
    settings = Settings({".env": {"AGENT_YAML_HOME": "${BASE}/yaml", "BASE": str(tmp_path)}})
    assert home_folder(settings) == tmp_path.resolve() / "yaml"
