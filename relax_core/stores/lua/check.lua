-- The format check of lib_base.lua, and nothing else.
return 1
