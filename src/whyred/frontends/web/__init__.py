"""The server: the dashboard, uploads and webhooks."""
