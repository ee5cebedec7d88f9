"""A form of one field, and a batch for it."""

SIMPLE = "<form method=post><input name=name required><button>Send</button></form>"
ROWS = [{"name": name} for name in "abc"]


def simple(site, **more):
    fields = [{"name": "name", "selector": "[name=name]", "required": True}]
    return {"url": f"{site.url}/", "submitSelector": "button", "fields": fields} | more


def batch(agent, rows=ROWS, **given):
    given = given if "schemaRef" in given else {"schema": simple(agent.site)} | given
    return agent.perform("execute-form-batch", rows=rows, **given)


def statuses(report):
    return [row["status"] for row in report.data["rows"]]
