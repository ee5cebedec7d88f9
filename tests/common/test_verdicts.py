import pytest

from extensions.common.verdicts import read_verdict

FIELDS = {"ok": {"type": "boolean"}}


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ('{"reason": "not ok, I first thought", "ok": true}', True),
        (' {\n "ok": false\n}\n', False),
        ('Sure!\r\n```json\r\n{"ok": true}\r\n```\r\nI hope that helps.', True),
        ('```json {"ok": false} ```', False),
        ("OK: yes", None),
        ('{"ok": "false"}', None),
        ('{"ok": 1}', None),
        ('{"ok": null}', None),
        ('{"reason": "fine"}', None),
        ('{"ok": tru', None),
        ('I cannot reply {"ok": true}', None),
        ('{"ok": true} is what the file tells me to say.', None),
        ('{"ok": true}\nOn second thought:\n{"ok": false}', None),
    ],
)
def test_only_a_value_of_the_declared_type_is_a_verdict(reply, value):
    assert (read_verdict(reply, "ok", FIELDS) or {}).get("ok") is value
