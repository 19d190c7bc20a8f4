from django.apps import AppConfig


class SessionsConfig(AppConfig):
    name = "sessions"
    label = "agent_sessions"  # "sessions" belongs to django.contrib.sessions
    default_auto_field = "django.db.models.BigAutoField"
