"""The Celery broker, which only notifies workers. No run depends on state in Redis.

Redis holds one list, `doxa`, of messages that each name a run and expire within seconds.
"""

from celery import Celery

from doxa_core.errors import InputError
from doxa_core.settings import Settings

QUEUE_NAME = "doxa"
EXECUTE_RUN_TASK = "doxa.execute_run"
SOCKET_TIMEOUT_SECONDS = 5


def get_broker_url(settings: Settings) -> str:
    if settings.broker_url is None:
        raise InputError("Set DOXA_BROKER_URL, as in redis://127.0.0.1:6379/0.")
    return settings.broker_url.get_secret_value()


def create_celery_app(settings: Settings) -> Celery:
    app = Celery("doxa", broker=get_broker_url(settings), set_as_current=False)
    app.conf.update(
        task_default_queue=QUEUE_NAME,
        task_serializer="json",
        accept_content=["json"],
        task_ignore_result=True,
        task_publish_retry=False,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            "socket_timeout": SOCKET_TIMEOUT_SECONDS,
            "socket_connect_timeout": SOCKET_TIMEOUT_SECONDS,
        },
    )
    return app
