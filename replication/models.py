"""Imports every feature's models, so that Django registers them under the app label `replication`."""

import replication.audit.models
import replication.authentication.tokens.models
import replication.common.runtime.models
import replication.drills.models
import replication.groups.models
import replication.inventory.models.lag_history
import replication.inventory.models.pairs
import replication.inventory.models.poller
import replication.inventory.models.resources
import replication.jobs.models
import replication.monitoring.models
import replication.notifications.models
import replication.pending_changes.models
import replication.plans.models
import replication.terraform.models  # noqa: F401
