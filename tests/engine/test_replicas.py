from tests.support.project import eventually, files, lines, numbered


def test_batches_left_unsent_are_sent_once_by_a_new_count(project, serve):
    received, answer = [], [503]

    def reply(request):
        if (status := answer[0]) == 200:
            received.append(request)
        return status

    ids, server = numbered(12), serve(reply)
    step = {
        "input": {"echo": {"event": lines(*ids), "json": True}},
        "output": {"http-post": {"url": server.url}},
    }
    project.workflow({"post": step | {"replicas": 2}}, workers=1)
    applying = project.spawn("apply", "--auto-approve")
    eventually(lambda: server.requests)
    applying.kill()
    applying.wait()
    project.kill_jobs()
    answer[0] = 200
    project.workflow({"post": step | {"replicas": 3}}, workers=1)
    project.apply()
    sent = b"".join(request.body for request in received)
    assert [sent.count(f'"{id}"'.encode()) for id in ids] == [1] * len(ids)


def test_replicas_are_drawn_once(project):
    project.workflow({"copy": {"input": files("in/*"), "replicas": 3, "output": "discard"}})
    project.write("in/a", lines("a"))
    for command in ("plan", "graph"):
        assert project.run(command, code=None).stdout.count("3 replicas") == 1
