-- When the session was last written, not counting moves between pools, which must not put retention off.
local function last_active(s)
  return s.movedSeq == s.lastSeq and s.activeAt or s.updatedAt
end
