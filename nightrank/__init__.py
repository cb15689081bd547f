from nightrank.environment import quieten_libraries

quieten_libraries()
