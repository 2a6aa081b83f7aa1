"""The numbers of today's layout of a result folder, and of today's method of judging one."""

FORMAT = 2
METHOD = 4
# The last release that recomputes and resumes the results of each older method.
LAST_RELEASES = dict.fromkeys((1, 2, 3), "paircard 0.1.0 (commit 31cc758)")
