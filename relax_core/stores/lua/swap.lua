-- uses: records
return swap()
