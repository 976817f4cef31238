"""Whatever proposes calls, behind one interface: baselines, a function, a local model or a served one."""
