"""From a request to tested commits: the plan, the contracts, the gates and their driver."""
