"""One module a page. Each may have `urlpatterns`, `nav`, `tabs` and `panels`: see dashboard/frame.py."""
