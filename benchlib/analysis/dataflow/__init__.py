"""Who writes and reads each range of each buffer, and what orders them. Advice asks `flow.Flow`."""
