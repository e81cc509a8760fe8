#!lua
-- Creates a session, or a draft of one.
--
-- Request  nonce, batch, draft?
-- Answers  { incarnation }
-- Refuses  ALREADY_EXISTS
--#include clock
--#include draft
--#include session
--#include transaction

return transact(function()
  require_ready()
  local s = load_over_draft(request.sessions[1])
  create(s, request.nonce, request.batch)
  if request.draft then s.draftUntil = now + DRAFT_MS end
  return { incarnation = s.incarnation }
end)
