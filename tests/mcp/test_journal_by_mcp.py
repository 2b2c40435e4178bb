import pytest

from tests.mcp.test_server import connected


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.anyio
async def test_the_journal_tells_an_assistants_call_from_a_command(project):
    file = project.copy_flow()
    project.run("workflow", "upsert", file)
    async with connected(project, "--allow-write") as assistant:
        await assistant.call("publish", workflow="flow")
        operations = (await assistant.call("journal"))["operations"]
    assert [it["via"] for it in operations] == ["lyftctl workflow upsert", "lyftctl mcp"]
