from controlplane.dashboard.frame import gathered

urlpatterns = gathered("urlpatterns")
