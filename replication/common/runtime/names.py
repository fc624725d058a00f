"""The names of the installation's processes and Celery queues. They are public: commands and metrics use them."""

PROCESS_NAMES = ("web", "polls", "jobs", "beat", "notices")

POLLS_QUEUE = "polls"
JOBS_QUEUE = "jobs"
