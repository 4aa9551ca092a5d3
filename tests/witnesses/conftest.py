import pytest

from support import witnesses


@pytest.fixture
def service():
    with witnesses.service() as found:
        yield found


@pytest.fixture
def heard(site, service):
    """The small observatory, whose seismometer was down in its second week."""
    service.replies["/mustang"] = witnesses.availability(*[[100] * 7 + [0] * 7 + [100] * 7] * 2)
    site.configure(
        mustang_url=f"{service.url}/mustang?key=hunter2", stations={"obsbba901": "syn01"}
    )
    return service
