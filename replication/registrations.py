"""The explicit list of step types, and of the handlers through which a lower feature calls a higher one."""

from django.contrib.auth.signals import user_logged_in

from replication.audit.handlers import AuditHandlers, register_audit_handlers
from replication.authentication.reauthentication import record_authentication_time
from replication.authentication.users.changes import USER_CHANGE_HANDLER
from replication.channels.services import CHANNEL_REMOVAL_HANDLER, CHANNEL_UPDATE_HANDLER
from replication.drills.services.job_extension import DrillJobExtension
from replication.failover.services.policies import POLICY_CHANGE_HANDLER
from replication.groups.services.groups import GROUP_CHANGE_HANDLER
from replication.groups.services.label_tracking import track_replication_labels
from replication.groups.services.locks import LOCK_REMOVAL_HANDLER
from replication.inventory.selectors.projects import load_pair_projects
from replication.inventory.services.handlers import register_observation_handler, register_search_index_handler
from replication.jobs.extensions import register_job_extension
from replication.jobs.services.drivers import register_step_type
from replication.notifications.services.audit_log import notify_audit_gap, notify_checkpoint
from replication.pending_changes.handlers import register_change_handlers
from replication.plans.domain.actions import DRILL
from replication.steps.backup.step_type import BackupStepType
from replication.steps.netapp.driver import NETAPP_DRIVER
from replication.steps.replication.overwrite import ResumeStepType, ReverseStepType
from replication.steps.replication.stop import StopStepType
from replication.steps.sync.step_type import SyncStepType
from replication.system.services import restore
from replication.system.services.interruptions import record_interruption
from replication.system.services.startup_guard import run_pending_data_directory_check
from replication.terraform.label_changes import preserve_open_tasks


def register_features() -> None:
    """Fill every registry. `ReplicationConfig.ready` calls this once, after the models are loaded."""
    _register_audit_handlers()
    _register_authentication_handlers()
    _register_change_handlers()
    _register_inventory_handlers()
    _register_step_types()
    _register_job_extensions()


def _register_step_types() -> None:
    register_step_type(StopStepType(), NETAPP_DRIVER)
    register_step_type(ResumeStepType(), NETAPP_DRIVER)
    register_step_type(ReverseStepType(), NETAPP_DRIVER)
    register_step_type(SyncStepType(), NETAPP_DRIVER)
    register_step_type(BackupStepType(), NETAPP_DRIVER)


def _register_job_extensions() -> None:
    register_job_extension(DRILL, DrillJobExtension())


def _register_inventory_handlers() -> None:
    register_observation_handler(track_replication_labels)
    register_search_index_handler(preserve_open_tasks)


def _register_authentication_handlers() -> None:
    user_logged_in.connect(record_authentication_time)


def _register_change_handlers() -> None:
    register_change_handlers(
        CHANNEL_REMOVAL_HANDLER,
        CHANNEL_UPDATE_HANDLER,
        GROUP_CHANGE_HANDLER,
        LOCK_REMOVAL_HANDLER,
        POLICY_CHANGE_HANDLER,
        USER_CHANGE_HANDLER,
    )


def _register_audit_handlers() -> None:
    register_audit_handlers(
        AuditHandlers(
            check_data_directory=run_pending_data_directory_check,
            record_interruption=record_interruption,
            load_pair_projects=load_pair_projects,
            notify_checkpoint=notify_checkpoint,
            notify_gap=notify_audit_gap,
            restore_handlers=[
                restore.void_pending_requests,
                restore.delete_pending_changes,
                restore.revoke_api_tokens,
                restore.cancel_jobs,
                restore.clear_active_volumes,
            ],
        )
    )
