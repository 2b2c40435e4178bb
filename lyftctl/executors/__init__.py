"""Where jobs run. Control calls `jobs`, which finds each job's executor behind `interface`."""
