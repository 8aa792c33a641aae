"""A trainer's private view of the files: it reads the user's, and what it writes goes to a folder of ours.

`tracer` stops the trainer and all its children at each system call that names a file, `calls` answers the
call, and `view` knows where each path really is. This needs no privileges and no kind of file system, and
ranks on several nodes share one view. An overlay mount would give none of the three.

`start` sets the three up for one command. They also run on a container's Python, so they keep to
Python 3.9 and the standard library. `case_files` is the runner's side.
"""
