title: Mirrordeck Reader
description: Watch NetApp Volumes replications.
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
