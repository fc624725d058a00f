title: Mirrordeck Operator
description: Watch, fail over and fail back NetApp Volumes replications. Cannot create, edit or delete a volume.
stage: GA
includedPermissions:
- monitoring.timeSeries.list
- netapp.backupVaults.list
- netapp.backups.get
- netapp.locations.list
- netapp.operations.get
- netapp.operations.list
- netapp.replications.list
- netapp.snapshots.list
- netapp.volumes.get
- netapp.volumes.list
- netapp.storagePools.list
- netapp.backups.create
- netapp.replications.resume
- netapp.replications.reverse
- netapp.replications.stop
- netapp.replications.sync
