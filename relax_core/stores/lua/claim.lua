-- uses: records jobs claims
return claim(a)
