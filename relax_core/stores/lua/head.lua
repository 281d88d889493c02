-- uses: records
return stored()
