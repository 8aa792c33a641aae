# `snakemake --profile lsf`. Partition, account, memory and time belong in the site or the suite.
executor: traingate
traingate-scheduler: lsf
jobs: 100 # queued or running at once
keep-going: true
scheduler: greedy
latency-wait: 60 # shared file systems can be slow to show a file
