import gc
import os

from lyftctl.sdk.system import children


def test_a_child_holds_no_inherited_file_and_no_finalizer_closes_its_own(tmp_path):
    (path := tmp_path / "input").touch()

    def grandchild(numbers):
        children.close_inherited(keep=range(3))
        assert len(os.listdir("/proc/self/fd")) == 4  # with the listing's own
        reused = os.open(path, os.O_RDONLY)
        for number in numbers:
            os.dup2(reused, number)
        gc.collect()
        return sum(os.fstat(number).st_size for number in numbers)

    def child():
        gc.disable()
        garbage = [path.open("rb") for _ in range(10)]
        numbers = [file.fileno() for file in garbage]
        garbage.append(garbage)
        del garbage
        return children.wait(children.fork(lambda: grandchild(numbers)))

    assert children.wait(children.fork(child)) == 0
