"""The reference trainer: a small data-parallel classifier in NumPy, which the gate knows only as a command.

    python -m traingate_trainer.prepare digits     (or --idx FOLDER, for files in MNIST's format)
    python -m traingate_trainer --data digits --steps 3

The ranks form instances of --procs-per-model ranks, which never exchange gradients. --batch is an instance's
whole batch. Ranks add up sums and divide once, so uneven shards and accumulation change nothing but rounding.
Each rank draws its own weights and then takes the first rank's, so that a missing broadcast would show.

Under an MPI launcher the ranks meet through mpi4py (`pip install 'traingate[mpi]'`). Its wheel looks for
MPICH as libmpi.so.12; on Debian, put a link of that name to libmpich.so.12 on LD_LIBRARY_PATH. Otherwise they
meet by TCP on MASTER_ADDR and MASTER_PORT, with raw arrays and no authentication. torchrun keeps that port
for itself, so it cannot start this trainer.
"""
