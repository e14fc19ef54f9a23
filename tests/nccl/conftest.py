import pytest

from tb_plugin.backend.readers.nccl_tests import looks_like_nccl_tests, read_nccl_tests


@pytest.fixture
def read(tmp_path):
    """Call with a file's content to get its runs."""

    def read(content, name="synthetic.log"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        assert looks_like_nccl_tests(path)
        return read_nccl_tests(path)

    return read
