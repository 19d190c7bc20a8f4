from django.urls import include, path

from controlplane.observability import metrics

urlpatterns = [
    path("metrics", metrics.scrape),
    path("api/v1/", include("controlplane.api.urls")),
    path("", include("controlplane.dashboard.urls")),
]
