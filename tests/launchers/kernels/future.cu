#error "no architecture of these tests is new enough"
