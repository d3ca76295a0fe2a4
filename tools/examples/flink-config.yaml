# Lines for Flink's conf/config.yaml. Every JobManager and TaskManager mounts the repository at
# the same path:
#
#   ckptfs mount s3://bucket/prod /mnt/ckpt -o noxattr,compaction=schedule
execution.checkpointing.dir: file:///mnt/ckpt/jobs
execution.checkpointing.savepoint-dir: file:///mnt/ckpt/savepoints
execution.checkpointing.interval: 1 min
execution.checkpointing.num-retained: 3
execution.checkpointing.externalized-checkpoint-retention: RETAIN_ON_CANCELLATION
# Flink writes heap state whole each time, and ckptfs uploads only what changed in it.
state.backend.type: hashmap
