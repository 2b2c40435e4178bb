import pytest

REQUESTS = "out/access-logs/requests.jsonl"


@pytest.fixture
def logs(project):
    project.example("access-logs")
    project.apply()
    return project


def test_lines_become_typed_and_enriched_events(logs):
    requests = logs.events(REQUESTS)
    assert requests[2] == {
        "client": "198.51.100.7",
        "ident": None,
        "user": "ada",
        "timestamp": "2025-03-03T08:15:40.000Z",
        "method": "POST",
        "path": "/api/orders",
        "protocol": "HTTP/2.0",
        "bad_request": None,
        "status": 201,
        "bytes": 312,
        "referrer": "https://shop.example/cart",
        "user_agent": "ShopApp/4.2",
        "owner": "Acme, Inc.",
        "site": "Denver",
    }
    assert (requests[1]["bytes"], requests[4]["owner"]) == (0, "unknown")
    assert logs.ids("out/access-logs/server-errors.jsonl", "status") == [502, 500]
    assert logs.ids("out/access-logs/unparsed.jsonl", "_raw")[0].endswith('"GET /api/ord')
    status = logs.run("status").text
    assert "did not match" in status
    assert "no row of clients.csv matched" in status


def test_editing_the_lookup_file_is_a_change(logs):
    logs.run("plan", "--detailed-exitcode", code=0)
    logs.append("clients.csv", "192.0.2.99,Scanner,Oslo\n")
    assert "clients.csv" in logs.run("plan", "--detailed-exitcode", code=2).text
