import pytest

from tests.reading import extensions


@pytest.fixture(params=[True, False], ids=["c", "python"])
def either_reader(request):
    with extensions(request.param):
        yield
