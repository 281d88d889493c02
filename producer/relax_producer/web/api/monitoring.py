"""What Prometheus scrapes."""

from fastapi import APIRouter, Response

from relax_producer.web.common import metrics
from relax_producer.web.common.service import Serving

router = APIRouter(tags=["monitoring"])


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def prometheus(service: Serving) -> Response:
    """Metrics in Prometheus's text format."""
    text = metrics.exposition(lambda: service.metrics.collect(service.client.store))
    return Response(text, media_type=metrics.CONTENT_TYPE)
