#!lua flags=allow-oom
-- Gives a parent its note of a child that reached the archive before the note did.
--
-- Request  name (escaped), batch: the note
--#include session
--#include transaction

return transact(function()
  local s = open()
  if not s['child:' .. request.name] then write(s, request.batch) end
end)
